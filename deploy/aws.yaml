AWSTemplateFormatVersion: "2010-09-09"
Description: The security group and the two roles that Millsight's cluster.yaml names

Parameters:
  Vpc:
    Type: AWS::EC2::VPC::Id
  LauncherSecurityGroup:
    Type: AWS::EC2::SecurityGroup::Id
    Description: Of the bastion or VPN endpoint that `ray up` runs through. Nothing else may connect to a node.
  Bucket:
    Type: String
    Description: Nodes may read all of it.
  OutputPrefix:
    Type: String
    Default: millsight
    Description: The one folder of the bucket that nodes may write to.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?$"
    ConstraintDescription: must be the ARN of a key, since a policy cannot name one by its id or alias
    Description: The customer managed key that encrypts the bucket, if there is one.

Conditions:
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The Ray nodes of Millsight
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, SourceSecurityGroupId: !Ref LauncherSecurityGroup}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties: {GroupId: !Ref Nodes, IpProtocol: "-1", SourceSecurityGroupId: !Ref Nodes}

  Data:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}
          - Effect: Allow
            Action: [s3:GetObject]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/*
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/${OutputPrefix}/*

  Encryption:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKmsKey
    Properties:
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition: {StringLike: {kms:ViaService: s3.*.amazonaws.com}}  # only through S3, in the key's region

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: [sts:AssumeRole]}]
      ManagedPolicyArns: [!Ref Data]
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: millsight-worker, Roles: [!Ref WorkerRole]}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: [sts:AssumeRole]}]
      ManagedPolicyArns: [!Ref Data]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow  # these take no resource
                Action: [ec2:DescribeInstances, ec2:DescribeInstanceTypes, ec2:DescribeSecurityGroups, ec2:DescribeSubnets]
                Resource: "*"
              - Effect: Allow
                Action: [ec2:RunInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition: {StringEquals: {aws:RequestTag/ray-cluster-name: millsight}}
              - Effect: Allow
                Action: [ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Nodes}
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
              - Effect: Allow
                Action: [ec2:CreateTags]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition: {StringEquals: {aws:ResourceTag/ray-cluster-name: millsight}}
              - Effect: Allow
                Action: [iam:PassRole]
                Resource: !GetAtt WorkerRole.Arn
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: millsight-head, Roles: [!Ref HeadRole]}

Outputs:
  SecurityGroup:
    Value: !Ref Nodes
